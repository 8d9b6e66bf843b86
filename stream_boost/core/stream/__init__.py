"""The members of a stream model, their blend, and the committee that joins them."""
