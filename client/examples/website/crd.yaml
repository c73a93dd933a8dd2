apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Website, plural: websites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [title, theme]
              properties:
                title: {type: string}
                theme: {type: string, description: light or dark}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                error: {type: string, description: Why that generation is not published.}
