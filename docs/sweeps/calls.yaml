name: calls
output_schema:
  type: object
  required: [name, arguments]
  additionalProperties: false
  properties:
    name: {type: string}
    arguments: {type: object}
