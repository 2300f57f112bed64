name: orders
output_schema: orders.py:Order
