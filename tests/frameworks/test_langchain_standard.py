"""LangChain's own suites for chat models, with tools and structured output on."""

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from aram_integrations.langchain import ChatARAM

# What the suite expects of a model, by a word of its prompt.
ANSWERS = {
    "Result of": "It is sunny.",
    "- magic_function:": '@call magic_function {"input": 3}',
    "- greeting_generator:": '@call greeting_generator {"answer_style": "pirate"}',
    "- get_weather:": '@call get_weather {"location": "Tarn"}',
    "こんにちは": '@call unicode_customer {"customer_name": "こんにちは世界", "description": "b"}',
    "你好": '@call unicode_customer {"customer_name": "你好啊集团", "description": "a"}',
}


def obliging(prompt):
    return next((text for word, text in ANSWERS.items() if word in prompt), "Hello there, friend.")


class Model:
    chat_model_class = ChatARAM
    supports_json_mode = True

    @pytest.fixture(autouse=True)
    def _weights(self, scripted):
        self.name, self.other = scripted(obliging), scripted(obliging)

    @property
    def model_override_value(self):
        return self.other

    @property
    def chat_model_params(self):
        return {"model": self.name}


class TestUnit(Model, ChatModelUnitTests):
    pass


class TestIntegration(Model, ChatModelIntegrationTests):
    pass
