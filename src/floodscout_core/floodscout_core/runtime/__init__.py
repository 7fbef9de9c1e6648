"""What a running program needs: settings, health, clocks and signals."""
