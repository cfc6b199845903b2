"""The console: a web application in a process of its own."""
