"""The main job: screen the table, compare candidates, assess the winner. Private."""
