// Reads the stored tables in figures/, and the lists of deviations in the manual.

#let collections = (irma-sample: "IRMA sample", unifesp: "UNIFESP", fracatlas: "FracAtlas")

// Returns the rows of a stored table whose columns have the given values.
#let select-rows(collection, name, filters: (:)) = {
  let content = read("/figures/" + collection + "/" + name + ".csv").trim("\u{feff}")
  csv(bytes(content), row-type: dictionary)
    .filter(row => filters.pairs().all(((column, value)) => row.at(column) == value))
}

#let get-row(collection, name, ..filters) = {
  let rows = select-rows(collection, name, filters: filters.named())
  assert(rows.len() == 1, message: name + " must have 1 row with " + repr(filters.named()))
  rows.first()
}

// Returns one cell of a stored table for each collection.
#let list-values(name, column, ..filters) = (
  collections.keys().map(collection => get-row(collection, name, ..filters).at(column))
)

// Formats a fraction in percentage points.
#let format-points(value, digits: 1, signed: false) = {
  let units = int(calc.round(calc.abs(float(value)) * 100 * calc.pow(10, digits)))
  let text = str(units)
  text = "0" * calc.max(digits + 1 - text.len(), 0) + text
  let sign = if units == 0 { "" } else if float(value) < 0 { "−" } else if signed { "+" } else { "" }
  sign + if digits == 0 { text } else { text.slice(0, -digits) + "." + text.slice(-digits) }
}

#let format-list(values, ..options) = (
  values.map(value => format-points(value, ..options)).join(", ", last: " and ")
)

#let format-interval(row, column, prefix: "", signed: false) = {
  let estimate = format-points(row.at(prefix + column), signed: signed)
  if row.at(prefix + "low") == "" { return estimate }
  estimate + " (" + format-points(row.at(prefix + "low")) + ", " + format-points(row.at(prefix + "high")) + ")"
}

// Stops the build if the text's account of a claim is not the stored one.
#let require-verdicts(claim, expected, table: "verdicts", column: "verdict") = {
  let actual = list-values(table, column, claim: claim)
  let expected = if type(expected) == str { (expected,) * actual.len() } else { expected }
  assert(actual == expected, message: claim + " Expected " + repr(expected) + ", got " + repr(actual))
}

// Returns a table with a row for each design of each claim, and a column for each collection.
#let build-verdict-table(name, claims) = {
  let cells = ()
  for claim in claims {
    let rows = collections.keys().map(collection => get-row(collection, name, claim: claim))
    let prefixes = if rows.first().at("other_design", default: "") == "" { ("",) } else { ("", "other_") }
    cells.push(table.cell(rowspan: prefixes.len(), claim))
    for prefix in prefixes {
      cells.push(rows.first().at(prefix + "design"))
      for row in rows {
        let verdict = row.at(prefix + "verdict")
        cells.push(if row.at(prefix + "mean") == "" { verdict } else [
          #if verdict == "undecided" { verdict } else { strong(verdict) } \
          #format-interval(row, "mean", prefix: prefix, signed: true)
        ])
      }
    }
    cells.push(table.hline(stroke: 0.2pt + gray))
  }
  table(
    columns: (1.45fr, 0.85fr, 1fr, 1fr, 1fr),
    table.header([Claim], [Design], ..collections.values()),
    ..cells,
  )
}

// Returns the cells of the Markdown table under a heading of a page in docs/.
#let read-markdown-table(page, heading) = {
  let section = read("/docs/" + page).split("\n## ").find(part => part.starts-with(heading))
  let lines = section.split("\n").filter(line => line.starts-with("| "))
  lines.map(line => line.trim("|").split(" | ").map(cell => cell.trim().replace(regex("[`*]"), "")))
}
