"""What it takes to run `.ucmdetector` files of version 1. `learn` no longer makes them."""
