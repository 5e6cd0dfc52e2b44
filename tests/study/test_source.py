from radseek.methods.graph import compute_gaussian_weight, compute_parzen_density
from radseek.study import source


def test_listing_keeps_the_code_and_omits_the_parameter_documentation(monkeypatch):
    bundles = []
    monkeypatch.setattr(source, "display", lambda bundle, raw: bundles.append(bundle))
    source.show_source(compute_gaussian_weight, compute_parzen_density)
    code = bundles[0]["text/markdown"].removeprefix("```python").removesuffix("```")
    assert "Parameters" not in code
    assert code.count("    return ") == 2
    compile(code, "listing", "exec")
