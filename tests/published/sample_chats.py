"""Chats that take a template through its branches."""

from chat_format import Json

WEATHER: Json = {
    "name": "get_weather",
    "description": 'The weather in a city, "now" <or> later & élsewhere.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name"},
            "unit": {"type": "string", "enum": ["C", "F"], "description": "Unit", "default": "C"},
            "days": {"type": "array", "items": {"type": "integer"}, "description": "Which days"},
        },
        "required": ["city"],
    },
}
CLOCK: Json = {
    "name": "get_time",
    "description": "The time.",
    "parameters": {
        "type": "object",
        "properties": {"offset": {"type": "number", "description": "Hours"}},
    },
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]


def turn(role: str, content: str, **more: object) -> Json:
    return {"role": role, "content": content, **more}


def call(number: int, name: str, **arguments: object) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number: int, name: str, content: str) -> Json:
    return turn("tool", content, tool_call_id=f"call0000{number}", name=name)


def in_parts(message: Json) -> Json:
    return {**message, "content": [{"type": "text", "text": message["content"]}]}


SYSTEM = turn("system", "Answer briefly, s'il vous plaît.")
PLAIN = [
    turn("user", " What is 2 + 2?\n"),
    turn("assistant", "It is 4."),
    turn("user", "And in 日本語?"),
    turn("assistant", "\n四です 🙂.\nAnything else? "),
    turn("user", "No."),
    turn("assistant", "Goodbye!"),
]
WEATHER_CALL = call(1, "get_weather", city="São Paulo", days=[1, 2])
ONE_CALL = [
    turn("user", "Is it warm in São Paulo?"),
    turn("assistant", "", tool_calls=[WEATHER_CALL]),
    result(1, "get_weather", "22 degrees"),
    turn("assistant", "Yes, it is."),
    *PLAIN[-2:],
]
MANY_CALLS = [
    turn("user", "The weather and the time, please."),
    turn("assistant", "Let me see.", tool_calls=[WEATHER_CALL, call(2, "get_time", offset=-3.5)]),
    result(1, "get_weather", '{"degrees": 22}'),
    result(2, "get_time", "noon"),
    turn("assistant", "", tool_calls=[call(3, "get_time", offset=0)]),
    result(3, "get_time", "three"),
    turn("assistant", "Warm, at noon."),
]
REASONING = [
    PLAIN[0],
    turn("assistant", "It is 4.", reasoning_content="Add them.", thinking="Add them."),
    PLAIN[2],
    turn("assistant", "<think>\nTranslate.\n</think>\n\nYon."),
    PLAIN[4],
    turn("assistant", "Goodbye!", reasoning_content="Be polite.", thinking="Be polite."),
]
CHATS: dict[str, Json] = {
    "plain": {"messages": PLAIN},
    "system": {"messages": [SYSTEM, *PLAIN]},
    "tools": {"messages": [SYSTEM, *ONE_CALL], "tools": TOOLS},
    "many calls": {"messages": MANY_CALLS, "tools": TOOLS},
    "reasoning": {"messages": REASONING},
    "thinking": {"messages": REASONING, "chat_template_kwargs": {"enable_thinking": True}},
    "no thinking": {"messages": PLAIN, "chat_template_kwargs": {"enable_thinking": False}},
    "parts": {"messages": [in_parts(message) for message in (SYSTEM, *PLAIN)]},
}
