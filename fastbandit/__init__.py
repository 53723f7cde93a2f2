"""Fast contextual bandits for recommenders whose items come and go."""
