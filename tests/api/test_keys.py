import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from lapsight.api.keys import Keys, session_token
from lapsight.errors import InputError


def keys(text):
    return Keys(SecretStr(text))


def test_entries_may_be_spaced_and_a_name_may_have_two_keys():
    parsed = keys(" theatre:old , theatre:new,lab:a:b=, ")
    names = [parsed.name_of_key(key) for key in ("old", "new", "a:b=", "a", "")]
    assert names == ["theatre", "theatre", "lab", None, None]


@pytest.mark.parametrize(
    "text", ["s3cret", ":s3cret", "a:", "a:s3cret,,b:c", "a:s3cret,b:s3cret", " "]
)
def test_a_faulty_setting_is_refused_without_being_quoted(text):
    with pytest.raises(InputError, match="lapsight key") as caught:
        keys(text)
    assert "s3cret" not in str(caught.value)


def test_a_token_lasts_until_it_expires_or_its_key_is_withdrawn():
    token = session_token("one")
    assert keys("b:two,a:one").name_of_token(token) == "a"
    assert keys("a:new").name_of_token(token) is None
    expired = session_token("one", -1)
    assert keys("a:one").name_of_token(expired) is None
    assert keys("a:one").name_of_token(f"9{expired}") is None


@settings(derandomize=True)
@given(st.text())
def test_no_other_text_is_a_token(text):
    assert keys("a:one").name_of_token(text) is None
