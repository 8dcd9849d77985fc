"""The method contract, what is written once over it, and one subpackage per method."""
