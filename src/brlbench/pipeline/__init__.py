"""The stages that the workflow's rules call, and what drives them."""
