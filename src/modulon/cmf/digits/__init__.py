"""The limit of a walk to any number of digits, however slowly the walk converges.

`limit.py` is the way in, and chooses a `Method`. A walk that ends has an exact value. A fraction or
a 2 x 2 walk has proven balls, from `second_order.py`: it walks as far as `plans.py` says, and takes
the rest from `tail.py`. Any other walk has only the evidence of `higher_order.py`.
"""
