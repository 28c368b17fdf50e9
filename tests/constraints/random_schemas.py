"""Seeded JSON Schemas that can be satisfied, and use every keyword that the decoder enforces."""

import random

NAMES = ["id", "name", "names", "größe", "城市", 'say "hi"', "a\\b", "🙂", "line\nbreak", ""]
VALUES = ["a", "ab", "Zürich", "東京", "🙂", 'q"\\', "", 0, 1, 12, -3.5, True, None, [1], {"é": 2}]
PATTERNS = [
    "^[A-Z]{2}-\\d{2,4}$",
    "^(a|ab|abc)$",
    "x\\d",
    "^é+",
    "[α-ω]$",
    '^["\\\\]{1,3}$',
    "^a|b$",
    "^\\w+ \\w+?$",
    "^[^a-z]{2}$",
    "^(?!no)[n-o]{2}$",
    "^.\\n.$",
]
FORMATS = ["date", "date", "date-time", "time", "uuid", "email", "ipv4"]


def random_schema(seed):
    rng, definitions = random.Random(seed), {}
    return _schema(rng, definitions, 2) | {"$defs": definitions}


def _schema(rng, definitions, depth):
    def inner():
        return _schema(rng, definitions, depth - 1)

    leaves = ["string", "pattern", "format", "integer", "number", "enum", "const", "simple"]
    branches = ["object", "object", "array", "tuple", "map", "anyOf", "ref", "tree", "allOf"]
    low = rng.choice([0, 1, -7, 95, -1003, rng.randint(-(10**6), 10**6)])
    least = rng.randint(0, 2)
    match rng.choice(leaves + branches * depth):
        case "string":
            return {"type": "string", "minLength": least, "maxLength": least + rng.randint(0, 6)}
        case "pattern":
            lengths = rng.choice([{}, {"minLength": 2, "maxLength": 6}])
            return {"type": "string", "pattern": rng.choice(PATTERNS), **lengths}
        case "format":
            return {"type": "string", "format": rng.choice(FORMATS)}
        case "integer":
            return {"type": "integer", **_bounds(rng, low, low + rng.choice([2, 9, 250]))}
        case "number":
            return {"type": "number", **_bounds(rng, low / 8, low / 8 + rng.choice([0.01, 1, 70]))}
        case "enum":
            return {"enum": rng.sample(VALUES, rng.randint(1, 4))}
        case "const":
            return {"const": rng.choice(VALUES)}
        case "simple":
            return {"type": rng.choice(["boolean", "null", "string", ["integer", "null"]])}
        case "object":
            names = rng.sample(NAMES, rng.randint(1, 3))
            return {
                "type": "object",
                "properties": {name: inner() for name in names},
                "required": [name for name in names if rng.random() < 0.6],
            } | rng.choice([{}, {"additionalProperties": False}])
        case "array":
            counts = {"minItems": least, "maxItems": least + rng.randint(0, 2)}
            return {"type": "array", "items": inner(), **rng.choice([{}, counts])}
        case "tuple":
            return {"type": "array", "prefixItems": [inner(), inner()], "items": False}
        case "map":
            return {"type": "object", "additionalProperties": inner()}
        case "anyOf":
            return {"anyOf": [inner(), inner()]}
        case "allOf":
            return {"allOf": [inner()], "description": "wrapped"}
        case kind:
            schema, name = inner(), f"D{len(definitions)}"
            reference = {"$ref": f"#/$defs/{name}"}
            tree = {"properties": {"v": schema, "next": reference}, "required": ["v"]}
            definitions[name] = tree | {"type": "object"} if kind == "tree" else schema
            return reference


def _bounds(rng, low, high):
    bounds = [
        (rng.choice(["minimum", "exclusiveMinimum"]), low),
        (rng.choice(["maximum", "exclusiveMaximum"]), high),
    ]
    return dict(rng.sample(bounds, rng.choice([1, 2, 2])))
