"""What any FMU declares (`info`), and whether it behaves as importers expect (`check`)."""
