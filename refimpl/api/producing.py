from refimpl.api.generate import generate_with_notes as generate_with_notes
