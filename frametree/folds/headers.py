"""What a column's header suggests that it holds. The values must then bear that out."""

import functools
import re

_WORD = re.compile(r"#|\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")


@functools.lru_cache(maxsize=1024)
def words_of(header: str) -> str:
    """Return a header's words in lower case, with one space between: `OrderID` is "order id"."""
    return " ".join(_WORD.findall(header)).lower()


class Header:
    """A pattern for the words of a header."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)

    def matches(self, header: str) -> bool:
        return self._pattern.search(words_of(header)) is not None

    def without_match(self, header: str) -> str:
        """Return the header's other words."""
        return " ".join(self._pattern.sub(" ", words_of(header)).split())


# Ids

_PERSON = (
    r"cust(omer)?|cliente?|kunden?|user|member|subscriber|patient|subj(ect)?|student|pupil|person"
    r"|individual|respondent|participant|household|hh|emp(loyee)?|worker|player|borrower|visitor"
)
_HOLDER = rf"{_PERSON}|acc(oun)?t|policy|loan|order|invoice"  # or a record that is one person's
_ID = r"id|key|u?uid|guid"
_NUMBER = r"no|n[bu]?r|num(ber)?|#"
_NAME = r"(first|last|full|given|family|sur) ?name"

PERSON_ID = Header(
    rf"^(({_PERSON}) ?({_ID}|name|{_NAME})|id ?({_PERSON})|{_NAME}"
    rf"|p?id|u?uid|guid|id ?({_NUMBER}|code)|ssn|mrn)$"
)
# With few values, these may be kinds of people, as `type_of_customer_id` is.
LIKELY_PERSON_ID = Header(rf"\b({_HOLDER}) ?({_ID})\b|\b({_PERSON}) ?(name|code)$")
# These may be counts or sizes too, as `employee_num` and `household` often are.
PERSON_OR_COUNT = Header(rf"\b({_HOLDER}) ?({_NUMBER})$")
PERSON = Header(rf"^({_PERSON})$")
ANY_ID = Header(rf"\b({_ID})\b")
ROW_NUMBER = Header(
    rf"^({_NUMBER}|id|idx|index|obs|rownames|(row|record|case|serial|s|sl|sr) ?(id|{_NUMBER})?)$"
)
# These can mean nothing else, however few of the rows were kept.
ROW_LABEL = Header(rf"^(rownames|row ?(id|{_NUMBER}))$")

# Times

BIRTH = Header(r"birth|\b(born|dob|b ?day|b ?date|yob)\b|geburt|geboorte|naissance|nas?cimi?ento")
DATE = Header(r"(?<!\bto )\b(date|datum|fecha)\b")
ANY_TIME = Header(r"date|datum|fecha|time|stamp|day|month|period|yymm|\b(ts|dt|at)$")
INSTANT = Header(r"\b(date|datum|fecha|(date|unix)?time|timestamp|epoch)\b|\b(ts|dt|at)$")
YEAR = Header(r"\b(year|yr|yyyy|jahr|anno)\b")
MONTH = Header(r"\b(month|mo|mon|mnth|mm)\b")
DAY = Header(r"\b(day of (the )?month|day|dd)\b")
WEEK = Header(r"\b(iso )?(week|wk)( (number|num|no|of year))?\b")
QUARTER = Header(r"\b(quarter|qtr)\b")
# A year that describes a thing, which new rows have as often as old ones.
VINTAGE = Header(r"buil[dt]|remod|renov|model|manufact|construct|found|estab|vintage|\bblt\b")
STEP = Header(r"^(t|time|period|wave|week|round|season|year|yr)$")
