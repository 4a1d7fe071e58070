"""What holds for the code as a whole: its shape, and its promises to users of the release."""
