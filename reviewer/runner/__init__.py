"""Calling the system under test on given or generated inputs."""
