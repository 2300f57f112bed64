# A model reads invoices into JSON. Production has no gold, and an invoice may have no order number.
name: invoices

output_schema:
  type: object
  additionalProperties: false
  required: [vendor, total, currency, po]
  properties:
    vendor: {type: string}
    total: {type: number}
    currency: {enum: [EUR, USD, GBP]}
    po: {type: [string, "null"]}

criteria:
  - id: total
    question: Is the total the one that the invoice gives?
