"""The line at fault, found by running failing inputs again with real numbers beside the floats.

The method is that of Herbgrind (Sanchez-Stern, Panchekha, Lerner and Tatlock, PLDI 2018).
"""
