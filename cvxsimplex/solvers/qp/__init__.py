"""The compiled active-set method for quadratic programmes on the simplex.

Start with `kernel`, which states the method. Its parts are `tableau`, `factor`, `pricing`,
`entering`, `newton` and `ratio_test`, on the arrays that `workspace` describes. It has three users:

- `active_set`, for any quadratic loss under linear constraints, on a `working_set` of the variables
  of the `standard_form`, from the point that `phase_one` finds;
- `lstsq_kernel`, for one small least-squares problem;
- `batch_kernel`, for many small problems with one Gram matrix.

The compiled code fills and copies arrays in plain loops, since the kernel may allocate nothing.
Every caller must give it arguments of the same types, or Numba compiles it once more.
"""
