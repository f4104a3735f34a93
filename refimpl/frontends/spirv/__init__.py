"""From a SPIR-V module to the IR.

binary reads a module. lowering, symbols and handlers turn what one entry point can reach into
scalar operations, to which builder adds what the module's float controls and `mediump` demand.
"""
