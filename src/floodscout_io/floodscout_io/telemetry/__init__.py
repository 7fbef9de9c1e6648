"""Recorded flights: DJI subtitles, telemetry logs and bags."""
