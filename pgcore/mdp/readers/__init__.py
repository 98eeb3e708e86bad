"""MDPs from outside: CSV and npz files, and Gymnasium."""
