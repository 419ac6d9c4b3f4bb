"""Files as one numbered sequence of records: opening them, and the table over them."""
