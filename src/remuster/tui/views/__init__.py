"""The dashboard's views, one for each tab."""
