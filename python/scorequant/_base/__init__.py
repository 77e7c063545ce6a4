"""What every layer needs: errors, arguments, display, files and threads."""
