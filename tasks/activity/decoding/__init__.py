"""TRL over a user's adjacent recordings."""
