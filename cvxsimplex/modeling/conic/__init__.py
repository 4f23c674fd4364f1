"""The route for everything that is not recognised: convex steps by a conic solver."""
