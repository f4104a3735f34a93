"""A SPIR-V interpreter in which every value is an array with one lane for each invocation.

binary reads a module. lowering, scope and handlers turn what one entry point can reach into the
scalar code of ir; passes and definedness prepare it; machine and memory run it. controls and
directed carry out float controls, and undefined follows results that a specification leaves open.
"""
