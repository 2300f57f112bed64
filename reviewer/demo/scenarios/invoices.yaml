# A model reads scans and PDFs of invoices into JSON. There is no gold yet: press G on a case to make some.
name: invoices

output_schema:
  type: object
  additionalProperties: false
  required: [vendor, number, date, net, tax, total, currency]
  properties:
    vendor: {type: string}
    number: {type: string}
    date: {type: string, format: date}
    net: {type: number}
    tax: {type: number}
    total: {type: number}
    currency: {enum: [EUR, USD, GBP]}

criteria:
  - id: faithful
    question: Does every field say what the invoice says?
