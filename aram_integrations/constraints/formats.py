"""The string formats that the decoder enforces, each as a pattern for its usual spelling."""

_HEX = "[0-9a-fA-F]"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"((?!0000)[0-9]{{4}}-{_DAY}|([0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]{{1,6}})?(Z|[+-]{_CLOCK})"
_HOURS = "T([0-9]+H([0-9]+M([0-9]+S)?)?|[0-9]+M([0-9]+S)?|[0-9]+S)"
_YEARS = "([0-9]+Y([0-9]+M([0-9]+D)?)?|[0-9]+M([0-9]+D)?|[0-9]+D)"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_BYTE}(\.{_BYTE}){{3}}"
_LABEL = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
_HOST = rf"({_LABEL}\.)*[a-zA-Z]+(-?[a-zA-Z0-9])*"
_EMAIL = rf"[a-zA-Z0-9_%+'-]+(\.[a-zA-Z0-9_%+'-]+)*@({_LABEL}\.)+[a-zA-Z]{{2,}}"
_URI_PART = f"([a-zA-Z0-9._~!$&'()*+,;=:@/?-]|%{_HEX}{{2}})*"
_URI_REST = f"{_URI_PART}(#{_URI_PART})?"
_URI = (
    f"([a-z][a-z0-9+.-]*://({_HOST}|{_IPV4})(:[1-5]?[0-9]{{1,4}})?([/?]{_URI_REST})?"
    f"|(file:///|(mailto|tel|urn|data):[a-zA-Z0-9+]){_URI_REST})"
)
_URI_REFERENCE = f"{_URI}|/?[a-zA-Z0-9._~-]*([?#]{_URI_PART})?|/?[a-zA-Z0-9._~-]+/{_URI_REST}"
_POINTER = "(/([^~/]|~[01])*)*"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    forms = [f"({group}:){{7}}{group}", f"({group}:){{7}}:"]
    for before in range(7):
        head = f"({group}:){{{before}}}" if before else ":"
        forms.append(f"{head}:({group}(:{group}){{0,{6 - before}}})?")
    return "|".join(forms)


def _uuid(version: str, variant: str) -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}"


FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": f"P({_YEARS}({_HOURS})?|{_HOURS}|[0-9]+W)",
    "email": _EMAIL,
    "idn-email": _EMAIL,
    "hostname": _HOST,
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "uri": _URI,
    "iri": _URI,
    "uri-reference": _URI_REFERENCE,
    "iri-reference": _URI_REFERENCE,
    "uri-template": r"([a-zA-Z0-9._~!$&()*+,;=:@/?#-]|\{[+#./;?&]?[a-zA-Z0-9_]+\*?\})*",
    "json-pointer": _POINTER,
    "relative-json-pointer": f"(0|[1-9][0-9]*)(#|{_POINTER})",
    "uuid": _uuid(_HEX, _HEX),
    **{f"uuid{version}": _uuid(version, "[89abAB]") for version in "1345678"},
}
