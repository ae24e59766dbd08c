"""What is drawn, and what is read from layers."""
