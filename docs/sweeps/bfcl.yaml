name: bfcl
concurrency: 1
timeout: 300
openai:
  model: local
  messages: "{{ input.messages }}"
  schema_mode: none
  parameters: {temperature: 0, max_tokens: 80}
variants:
  - format:
      json:
        openai:
          system: |
            Call one of these functions: {{ input.tools }}
            Reply with JSON alone: {"name": "FUNCTION", "arguments": {"ARGUMENT": VALUE}}
      python:
        openai:
          system: |
            Call one of these functions:
            {% for tool in input.tools %}
            def {{ tool.name }}({{ tool.parameters.properties | join(", ") }}):  # {{ tool.description }}
            {% endfor %}
            Reply with JSON alone: {"name": "FUNCTION", "arguments": {"ARGUMENT": VALUE}}
      xml:
        openai:
          system: |
            Call one of these functions:
            {% for tool in input.tools %}
            <function name="{{ tool.name }}">{{ tool.description }}
            {% for name, each in tool.parameters.properties | items %}<argument name="{{ name }}">{{ each.description }}</argument>
            {% endfor %}</function>
            {% endfor %}
            Reply with JSON alone: {"name": "FUNCTION", "arguments": {"ARGUMENT": VALUE}}
  - decoding:
      free: {}
      strict: {openai: {schema_mode: strict}}
