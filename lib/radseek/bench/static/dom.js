// Helpers for the DOM. A user's text only ever enters the page as text, never as markup.

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

// Replace the options of a select or datalist only if they differ, so that an open list stays open.
function setOptions(element, values) {
  const currentValues = [...element.options].map(({ value }) => value);
  if (JSON.stringify(values) === JSON.stringify(currentValues)) return;
  element.replaceChildren(...values.map((value) => createElement("option", { value }, value)));
}

// The id is random because a notebook can hold several benches.
function attachDatalist(input) {
  const datalist = createElement("datalist", { id: `radseek-${Math.random()}` });
  input.after(datalist);
  input.setAttribute("list", datalist.id);
  return datalist;
}

// A text input's `defaultValue` holds the text that was last submitted or received.
function hasUnsubmittedText(element) {
  return element?.type === "text" && element.value !== element.defaultValue;
}

// A focused input keeps its text, so that a rejected query can be corrected.
function setSubmittedText(input, text) {
  if (input !== document.activeElement) input.value = input.defaultValue = text;
}

function onEnter(input, submit) {
  // Not `onkeydown`, whose return value can cancel the key.
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    input.defaultValue = input.value;
    submit(input.value);
  });
}
