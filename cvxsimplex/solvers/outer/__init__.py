"""The nonconvex methods. Each is written once, over native and conic solvers alike."""
