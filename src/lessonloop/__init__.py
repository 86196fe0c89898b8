"""lessonloop."""
