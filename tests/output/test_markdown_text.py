import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchseal.output.pages.markdown import escaped, one_line

RENDERER = MarkdownIt().enable(["table", "strikethrough"])


@pytest.mark.parametrize("place", ["{}", "- {}", "| a |\n| - |\n| {} |"])
@given(st.text(alphabet="a1 \n\\`*_[]()<>|~&;$#!@:/.-+=", min_size=1, max_size=8).filter(str.strip))
@example("# a")
@example("1. a")
@example("- a")
@example("---")
def test_text_renders_as_it_was_typed_wherever_it_is_put(place, text):
    plain, found = (RENDERER.parse(place.format(each)) for each in ("word", escaped(text)))
    assert [token.type for token in found] == [token.type for token in plain]
    shown = [token for token in found if token.type == "inline"][-1].children
    assert [(token.type, token.content) for token in shown] == [("text", one_line(text))]


def test_nothing_becomes_a_link_an_emoji_or_a_formula():
    assert escaped("WWW.a.b http://a a@b.c :+1: $x$") == r"WWW\.a.b http\://a a\@b.c \:+1: \$x\$"
