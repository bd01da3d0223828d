"""Conservative matrix fields.

`field.py` has the public class. A field's `Rule`, from `explicit.py` or `hypergeometric.py`, makes
the matrix of a unit step. `trajectory.py` multiplies those into the step of a walk, `reading.py`
says how p and q are read from its product, and `targets.py` finds a reading with a given limit.
For that, `column_keys.py` proposes initial values and `carrying.py` takes them to other starts.
`continued_fractions.py` chooses a walk's simplest fraction, and `positions.py` reads points.
"""
