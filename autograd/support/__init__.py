"""What the engine needs but a first reader does not: numbers, warnings, scopes, compatibility."""
