"""Every public name has an example and a place in the built manual."""

import builtins
import doctest
import importlib
import inspect
import re
import subprocess
import symtable
import sys

import pytest

from tests.support.helpers import ROOT
from tests.test_package import SUBPACKAGES

PACKAGES = [
    "paddlejax",
    *SUBPACKAGES,
    "paddlejax.nn.functional",
    "paddlejax.nn.initializer",
    "paddlejax.optimizer.lr",
    "paddlejax.vision.ops",
    "kernels_pallas",
]
ASSUMED = {"jax", "jnp", "np", "nnx", "optax"}  # As docs/reference/index.md says.


def examples_of(package):
    """`{name: source}`. A type alias cannot have a docstring, so its package's stands in."""
    examples = {}
    for name in package.__all__:
        public = getattr(package, name)
        owner = package if type(public).__module__ == "typing" else public
        found = doctest.DocTestParser().get_examples(owner.__doc__ or "")
        examples[name] = "".join(example.source for example in found)
    return examples


def unbound_names(source):
    top = symtable.symtable(source, "example", "exec")
    scopes, used = [top], set()
    for scope in scopes:
        scopes += scope.get_children()
        used |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    return used - {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_has_an_example_that_uses_it(package):
    examples = examples_of(importlib.import_module(package))
    assert [name for name, code in examples.items() if not re.search(rf"\b{name}\b", code)] == []


@pytest.mark.parametrize("name", PACKAGES)
def test_examples_use_nothing_that_a_reader_lacks(name):
    package = importlib.import_module(name)
    known = {*ASSUMED, *vars(builtins), *package.__all__}
    for public, source in examples_of(package).items():
        assert unbound_names(source) - known == set(), public


def public_callables(package):
    """`{name: (function, docstring)}`, with the methods that each class of ours defines."""
    found = {}
    for name in package.__all__:
        public = getattr(package, name)
        if inspect.isclass(public) and not issubclass(public, tuple):
            found[name] = public.__init__, public.__doc__
            for member, method in inspect.getmembers(public, inspect.isfunction):
                is_ours = method.__module__.startswith("paddlejax")
                if is_ours and (member == "__call__" or not member.startswith("_")):
                    found[f"{name}.{member}"] = method, inspect.getdoc(method) or public.__doc__
        elif callable(public) and not inspect.isclass(public) and name != "Implementation":
            found[name] = public, public.__doc__
    return found


def undocumented(function, docstring):
    signature = inspect.signature(function)
    names = [name for name in signature.parameters if name not in ("self", "cls", "name")]
    if len(names) <= 2:
        return []
    section = re.search(r"^Args:\n((?:    .*\n?)+)", inspect.cleandoc(docstring), re.MULTILINE)
    entries = " ".join(re.findall(r"^    ([\w*, ]+):", section[1], re.MULTILINE)) if section else ""
    missing = [name for name in names if not re.search(rf"\b{name}\b", entries)]
    has_result = signature.return_annotation not in (None, "None")
    return missing + ["Returns"] * (has_result and "Returns:" not in docstring)


@pytest.mark.parametrize("package", PACKAGES)
def test_whatever_takes_three_parameters_documents_each_and_its_result(package):
    callables = public_callables(importlib.import_module(package))
    assert {name: m for name, pair in callables.items() if (m := undocumented(*pair))} == {}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocstrings", reason="needs the docs extra")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return "".join(page.read_text("utf-8") for page in folder.rglob("*.html"))


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_holds_every_public_name(site, package):
    names = importlib.import_module(package).__all__
    assert [name for name in names if f'id="{package}.{name}"' not in site] == []


def test_no_example_is_read_as_a_quotation(site):
    assert "<blockquote>" not in site


def test_the_site_loads_nothing_from_the_network(site):
    assert re.findall(r'<(?:script|link|img)[^>]*"(?:https?:)?//[^>]*>', site) == []
