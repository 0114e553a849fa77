# Served by compositions/postgres-database. Its credentials arrive in the Secret orders-postgresdatabase.
apiVersion: platform.example.com/v1alpha1
kind: PostgresDatabase
metadata:
  name: orders
spec:
  connectionLimit: 10
