"""What one attempt at a phase works with: its folders, deadline, commands, services and notes."""
