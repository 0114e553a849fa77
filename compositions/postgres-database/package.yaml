# No artifact is published at this URL. This file serves `claimform check` and `claimform test`.
apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata:
  name: postgres-database-0.1.0
spec:
  url: oci://registry.example.com/postgres-database
  digest: sha256:d70455e0f78e9bfb05210faac72b8a5b8bc94c257ee4006ec0c8585707ad4769
  modules:
    database:
      variables:
        admin_password:
          type: string
          required: true
          sensitive: true
          description: That role's password.
        admin_username:
          type: string
          required: true
          description: A role with CREATEDB and CREATEROLE.
        connection_limit:
          type: number
          default: "-1"
          description: How many connections the role may hold at once; -1 for no limit.
        database:
          type: string
          description: Name of the database. A change renames it, and keeps its data.
        host:
          type: string
          required: true
          description: Host of the server, as both the runner and the application reach it.
        name:
          type: string
          required: true
          description: Name of the role, and by default of the database that it owns.
        port:
          type: number
          default: "5432"
          description: Port of the server.
      outputs:
        database:
          description: Name of the database.
        host:
          description: Host of the server.
        password:
          sensitive: true
          description: That role's password.
        port:
          description: Port of the server.
        username:
          description: The role that owns the database.
  moduleProviders:
    database:
      postgresql:
        source: cyrilgdn/postgresql
        configured: true
      random:
        source: hashicorp/random
