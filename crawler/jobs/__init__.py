"""A job from start to end: prepare the database, run the engine, and conclude."""
