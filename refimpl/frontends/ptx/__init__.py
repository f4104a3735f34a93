"""From PTX text to the IR.

reader turns any legal PTX into a module, and addresses finds which of an entry's parameters are
pointers. lowering, frame and instructions turn what one entry can reach into scalar operations.
"""
