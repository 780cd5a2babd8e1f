"""What the rules about writes in place share: a report, and the fixes."""
