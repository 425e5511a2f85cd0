"""The European Data Format (EDF and EDF+): a text header, and then data records of 16-bit signals."""
