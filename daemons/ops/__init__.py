"""For whoever runs the service: systemd, installation and metrics."""
