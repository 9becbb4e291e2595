"""A workload whose card is authorised before its order is written, and captured afterwards."""

WORKLOAD = """
store.shop = { engine = "postgres", setup = "CREATE TABLE orders (id text PRIMARY KEY, number serial)" }
params = { expired = { chance = 0 }, sold_out = { chance = 0 } }

[store.cards]
engine = "postgres"
setup = "CREATE TABLE hold (id serial, op text NOT NULL, state text NOT NULL, number int)"
api = {}

[[step]]
name = "authorise"
store = "cards"
do = "INSERT INTO hold (op, state) VALUES (:op_id, 'held') RETURNING id AS hold"
undo = "UPDATE hold SET state = 'void' WHERE id = :hold"
confirm = "UPDATE hold SET state = 'captured', number = :number WHERE id = :hold AND :expired = 0"
confirm_rows = 1

[[step]]
name = "order"
store = "shop"
do = "INSERT INTO orders (id) SELECT :op_id WHERE :sold_out = 0 RETURNING number"
rows = 1
undo = "DELETE FROM orders WHERE id = :op_id"

[[invariant]]
name = "each hold is void, or paid for its own order"
each.cards = "SELECT op, coalesce(number, 0) FROM hold WHERE state <> 'void'"
is_in.shop = "SELECT id, number FROM orders"

[variant.card-last]
step.order.before = "authorise"
"""
