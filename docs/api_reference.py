"""Fits our docstrings to the manual's reference pages. `mkdocs.yml` loads this into Griffe."""

import re
import textwrap

import griffe

EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
SECTION = re.compile(r"^(Args|Attributes|Raises|Returns|Yields):\n((?:    .*\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^([\w*]+(?:, [\w*]+)*): ", re.MULTILINE)


def as_markdown(docstring):
    """Griffe's own parser knows neither bare examples nor an entry for several arguments."""

    def section(match):
        entries = ENTRY.sub(r"- `\1`: ", textwrap.dedent(match[2]))
        return f"**{match[1]}**\n\n{entries}"

    return EXAMPLE.sub(r"```pycon\n\g<0>\n```", SECTION.sub(section, docstring))


class Reference(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_class_members(self, *, cls, **_):
        """Keep what is documented, a layer's call and a named tuple's fields."""
        is_tuple = "NamedTuple" in map(str, cls.bases)
        for name, member in list(cls.members.items()):
            is_call = name == "forward" or name.startswith("__")
            if member.is_alias or not (member.docstring or is_tuple or is_call):
                cls.del_member(name)
            elif member.is_function and "default" in (str(d.value) for d in member.decorators):
                as_property = {"annotation": member.returns, "docstring": member.docstring}
                cls.set_member(name, griffe.Attribute(name, **as_property))
